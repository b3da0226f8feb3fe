// The page has no build step and no package.json, so the linter's packages are found through NODE_PATH.
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);

export default [{
  ...require("@eslint/js").configs.recommended,
  files: ["cmd/errand/internal/ui/web/page/*.js"],
  languageOptions: { globals: require("globals").browser },
}, {
  ...require("@eslint/js").configs.recommended,
  files: ["**/testdata/*.cjs"],
  languageOptions: { globals: require("globals").node },
}];
