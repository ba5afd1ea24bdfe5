// Paths are from the repository's root, where `npm run check` starts eslint.
import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    languageOptions: { ecmaVersion: 2022, globals: globals.nodeBuiltin },
    rules: { eqeqeq: "error", "no-shadow": "error", "prefer-const": "error" },
  },
  {
    files: ["**/*.cjs", "**/server.js"],
    languageOptions: { sourceType: "commonjs", globals: globals.node },
  },
  { files: ["agents/node/*.cjs"], rules: { strict: ["error", "global"] } },
  // Any Node must be able to parse this one.
  {
    files: ["agents/node/agent.cjs"],
    languageOptions: { ecmaVersion: 5, globals: { Reflect: "readonly" } },
  },
];
