import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import typescript from "typescript-eslint";

export default typescript.config(
  { ignores: ["build*", ".tools"] },
  js.configs.recommended,
  typescript.configs.strict,
  hooks.configs["recommended-latest"],
  {
    files: ["backend/web/**"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      // Users' text stays text.
      "no-restricted-syntax": [
        "error",
        { selector: ":matches(Identifier, JSXIdentifier)[name=/innerHTML|outerHTML|insertAdjacentHTML/i]" },
      ],
    },
  },
);
