// Usage: node build.js FOLDER
//
// Writes served.html and saved.html: each a whole page, with its script, its styles and its libraries' licences.

import { createHash } from "node:crypto";
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { argv } from "node:process";
import { fileURLToPath, URL } from "node:url";

import { build } from "esbuild";

const here = fileURLToPath(new URL(".", import.meta.url));
const folder = argv[2] ?? ".";

const icon = encodeURIComponent(
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><path stroke-width="4" stroke="#0072b2" d="M0 3h16"/>` +
    `<path stroke-width="4" stroke="#e69f00" d="M1 8h6"/><path stroke-width="4" stroke="#009e73" d="M7 13h8"/></svg>`,
);

/** @param {string[]} inputs */
async function licencesOf(inputs) {
  const packages = new Set(inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []));
  let text = "";
  for (const each of [...packages].sort()) {
    const file = (await readdir(join(here, each))).find((name) => /^licen[cs]e/i.test(name));
    const licence = file ? await readFile(join(here, each, file), "utf8") : "";
    text += `\n${each.replace(/.*node_modules\//, "")}\n\n${licence}`;
  }
  return text.replaceAll("<", "(");
}

/** @param {string} name */
async function buildPage(name) {
  const { outputFiles, metafile } = await build({
    absWorkingDir: here,
    entryPoints: [`${name}.tsx`],
    outdir: ".",
    loader: { ".rules": "text" },
    target: "es2022",
    bundle: true,
    minify: true,
    metafile: true,
    write: false,
  });
  const [script = "", style = ""] = outputFiles.map((file) => file.text);
  // Whatever a trace holds, no other script runs, and nothing is asked of another server.
  const hash = createHash("sha256").update(script).digest("base64");
  const policy = `default-src 'none'; script-src 'sha256-${hash}'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'`;
  const page = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Crosstrace</title>
<link rel="icon" href="data:image/svg+xml,${icon}">
<style>${style}</style>
<script type="module">${script}</script>
<script type="text/plain" id="licences">${await licencesOf(Object.keys(metafile.inputs))}</script>
<body>
<noscript>This page needs JavaScript.</noscript>
`;
  await writeFile(join(folder, `${name}.html`), page);
}

await mkdir(folder, { recursive: true });
await Promise.all(["served", "saved"].map(buildPage));
