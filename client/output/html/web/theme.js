// Light or dark. That is the reader's taste and no part of a view, so the browser keeps it, and the
// address does not.

import { byId } from "./dom.js";

const THEME_KEY = "hotline-theme";

/**
 * A browser may refuse a file its storage. The choice then lasts as long as the page.
 * @param {(storage: Storage) => string | null | void} use
 */
function withStorage(use) {
  try {
    return use(localStorage) ?? null;
  } catch {
    return null;
  }
}

/** The page follows the system's colours for as long as the reader has not chosen the others. */
export function setUpTheme() {
  const { classList } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  let chosen = withStorage((storage) => storage.getItem(THEME_KEY));
  const apply = () => classList.toggle("dark", chosen ? chosen === "dark" : system.matches);

  apply();
  system.addEventListener("change", apply);
  byId("theme").addEventListener("click", () => {
    const isDark = classList.toggle("dark");

    chosen = isDark === system.matches ? null : isDark ? "dark" : "light";
    withStorage((storage) =>
      chosen ? storage.setItem(THEME_KEY, chosen) : storage.removeItem(THEME_KEY)
    );
  });
}
