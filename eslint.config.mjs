// For the viewer's JavaScript. `make lint` runs it; the browser needs no build step.
const browser = ["document", "devicePixelRatio", "requestAnimationFrame", "setTimeout"];
browser.push("Option", "ResizeObserver", "TextDecoder");
const rules = ["eqeqeq", "no-dupe-keys", "no-shadow", "no-undef", "no-unreachable", "no-var", "prefer-const"];

export default [
  {
    files: ["app/viewer/web/*.js"],
    languageOptions: { globals: Object.fromEntries(browser.map((name) => [name, "readonly"])) },
    rules: Object.fromEntries([...rules, "no-unused-vars"].map((name) => [name, "error"])),
  },
];
