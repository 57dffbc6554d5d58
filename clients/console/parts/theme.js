// Light or dark: as the system is, until the user picks the other.
import { button } from "./widgets.js";

const THEME = "swathd.theme";

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

export function themeButton() {
  return button("Theme", () => {
    if (localStorage.getItem(THEME)) localStorage.removeItem(THEME);
    else localStorage.setItem(THEME, matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark");
    applyTheme();
  }, { class: "quiet", title: "Switch between light and dark" });
}
