import path from "node:path";
import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig(
  js.configs.recommended,
  typescript.configs.strictTypeChecked,
  {
    languageOptions: {
      parserOptions: {
        project: ["tsconfig.json", "builder/tsconfig.json", "../../host/control/dashboard/tsconfig.json"],
        tsconfigRootDir: path.dirname(import.meta.dirname),
      },
    },
    rules: {
      // The type checker covers JavaScript files too, and knows their globals.
      "no-undef": "off",
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
    },
  },
  { files: ["tests/web/**"], extends: [typescript.configs.disableTypeChecked] },
);
