// Colours a line of source. It sees one line at a time, so it marks only what a line can tell.

import { make } from "./dom.js";

const KEYWORDS =
  "auto|bool|break|call|case|catch|char|class|const|constexpr|continue|default|defer|do|double|" +
  "else|end|enum|extern|float|fn|for|func|function|goto|if|impl|inline|int|integer|let|long|" +
  "loop|match|mut|namespace|pub|range|real|return|short|signed|sizeof|static|struct|subroutine|" +
  "switch|template|then|throw|try|typedef|typename|union|unsigned|var|void|volatile|while";
const LITERAL = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|\b\d[\w.]*/.source;

/** @param {RegExp} comment */
const tokensWith = (comment) =>
  new RegExp(`(${comment.source})|(${LITERAL})|\\b(${KEYWORDS})\\b`, "g");
const C_TOKENS = tokensWith(/\/\/.*|\/\*.*?(?:\*\/|$)|^\s*\*(?: .*|\/|$)/);
const FORTRAN_TOKENS = tokensWith(/!.*/);

/**
 * @param {string} text
 * @param {string} path
 */
export function highlight(text, path) {
  const longestColoured = 1000;
  const tokens = /\.f(\d\d)?$/i.test(path) ? FORTRAN_TOKENS : C_TOKENS;
  const pieces = [];
  let at = 0;

  for (const match of text.length > longestColoured ? [] : text.matchAll(tokens)) {
    const kind = match[1] ? "comment" : match[2] ? "literal" : "keyword";
    pieces.push(text.slice(at, match.index), make(`span.${kind}`, {}, match[0]));
    at = Number(match.index) + match[0].length;
  }
  return [...pieces, text.slice(at)];
}
