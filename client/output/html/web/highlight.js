// Colours a line of source. It sees one line at a time, so it marks only what a line can tell.

import { make } from "./dom.js";

const KEYWORDS =
  "auto|bool|break|call|case|catch|char|class|const|constexpr|continue|default|defer|do|double|" +
  "else|end|enum|extern|float|fn|for|func|function|goto|if|impl|inline|int|integer|let|long|" +
  "loop|match|mut|namespace|pub|range|real|return|short|signed|sizeof|static|struct|subroutine|" +
  "switch|template|then|throw|try|typedef|typename|union|unsigned|var|void|volatile|while";
const LITERAL = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|\b\d[\w.]*/.source;

const SCRIPT_KEYWORDS =
  "and|as|async|await|break|case|catch|class|continue|def|elif|else|elseif|end|endfor|" +
  "endfunction|endif|endwhile|except|finally|for|from|function|if|import|in|is|lambda|next|not|" +
  "or|pass|raise|repeat|return|switch|try|while|with|yield";
const SCRIPT_LITERAL = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\b\d[\w.]*/.source;

/** @param {RegExp} comment */
const tokensWith = (comment, literal = LITERAL, keywords = KEYWORDS) =>
  new RegExp(`(${comment.source})|(${literal})|\\b(${keywords})\\b`, "g");
const C_TOKENS = tokensWith(/\/\/.*|\/\*.*?(?:\*\/|$)|^\s*\*(?: .*|\/|$)/);

/** By the file's ending. In Octave a single quote is more often a transpose than a string. */
const OTHER_TOKENS = [
  { ending: /\.f(\d\d)?$/i, tokens: tokensWith(/!.*/) },
  { ending: /\.(py|r)$/i, tokens: tokensWith(/#.*/, SCRIPT_LITERAL, SCRIPT_KEYWORDS) },
  { ending: /\.m$/, tokens: tokensWith(/[#%].*/, LITERAL, SCRIPT_KEYWORDS) },
];

/**
 * @param {string} text
 * @param {string} path
 */
export function highlight(text, path) {
  const longestColoured = 1000;
  const tokens = OTHER_TOKENS.find(({ ending }) => ending.test(path))?.tokens ?? C_TOKENS;
  const pieces = [];
  let at = 0;

  for (const match of text.length > longestColoured ? [] : text.matchAll(tokens)) {
    const kind = match[1] ? "comment" : match[2] ? "literal" : "keyword";
    pieces.push(text.slice(at, match.index), make(`span.${kind}`, {}, match[0]));
    at = Number(match.index) + match[0].length;
  }
  return [...pieces, text.slice(at)];
}
