import { createRequire } from "node:module";

// The linter is installed outside the checkout.
const { configs } = createRequire(process.argv[1])("@eslint/js");
const globals = ["Buffer", "console", "fetch", "process", "setTimeout", "URL"];
// For the functions that run in a page.
globals.push("addEventListener", "document", "performance", "PerformanceObserver", "setInterval");

export default [
  configs.recommended,
  { languageOptions: { globals: Object.fromEntries(globals.map((name) => [name, "readonly"])) } },
];
