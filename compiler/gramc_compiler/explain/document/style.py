"""The style sheets of the HTML form. Content takes its colours from the page around it."""

PAGE_STYLE = """
:root { color-scheme: light dark; --paper: #fff; color: #1c2128; background: var(--paper); }
@media (prefers-color-scheme: dark) { :root { --paper: #16191d; color: #dde1e6; } }
body { max-width: 68rem; margin: 0 auto; padding: 1.5rem 1.25rem 4rem;
  font: 16px/1.55 system-ui, sans-serif; }
h1 { margin: 0 0 .5rem; font-size: 1.9rem; overflow-wrap: anywhere; }
nav { display: flex; flex-wrap: wrap; gap: .2rem 1.3rem; }
nav a { color: #3d7cc9; text-decoration: none; }
nav a:hover { text-decoration: underline; }
@media print { nav { display: none; } }
"""

CONTENT_STYLE = """
.gramc { --faint: #8884; --tint: #8881; --accent: #3d7cc9;
  --ground: var(--paper, var(--jp-layout-color0, Canvas)); }
.gramc h2 { margin: 1.8em 0 .6em; padding-bottom: .2em; border-bottom: 1px solid var(--faint);
  font-size: 1.35em; }
.gramc h3 { margin: 1.6em 0 .4em; font-size: 1.05em; }
.gramc small, .gramc figcaption { font-size: .85em; font-weight: normal; opacity: .7; }
.gramc h3 small { margin-left: .5em; }
.gramc p { margin: .6em 0; max-width: 52em; }
.gramc math { font-family: "Latin Modern Math", "STIX Two Math", "Cambria Math", math;
  font-size: 1.15em; }
.gramc mtd { text-align: left; }
.gramc code, .gramc pre, .gramc svg text { font-family: ui-monospace, Menlo, Consolas, monospace; }
.gramc code { font-size: .9em; }
.gramc pre { margin: .5em 0; padding: .5em .8em; border-radius: 4px; background: var(--tint);
  font-size: .82em; line-height: 1.45; }
.gramc pre, .gramc .wide, .gramc .equations { overflow: auto hidden; }
.gramc summary { color: var(--accent); cursor: pointer; }
.gramc .equations { display: grid; gap: .55em .4em; align-items: baseline;
  grid-template-columns: repeat(3, max-content) minmax(7em, 1fr); padding: .6em 0 .7em 1.2em; }
.gramc .equations .left { text-align: right; }
.gramc .equations small { padding-left: 1.5em; }
.gramc table { margin: .5em 0; border-collapse: collapse; font-size: .95em; }
.gramc th, .gramc td { padding: .2em 1.4em .2em 0; text-align: left; vertical-align: baseline; }
.gramc th { font-weight: normal; opacity: .7; }
.gramc td { border-top: 1px solid var(--faint); }
.gramc td:first-child { white-space: nowrap; }
.gramc .matrix { display: flex; align-items: center; gap: .6em; padding-left: 1.2em; }
.gramc .matrix math { flex: none; margin-top: 1.8em; }
.gramc .matrix th, .gramc .matrix td { padding: .15em .7em; border: 0; text-align: right;
  font-variant-numeric: tabular-nums; white-space: nowrap; }
.gramc .matrix td:first-of-type { border-left: 1.5px solid; }
.gramc .matrix td:last-of-type { border-right: 1.5px solid; }
.gramc .zero { color: #888a; }
.gramc figure { margin: 1em 0; text-align: center; }
.gramc svg { max-width: 100%; height: auto; }
.gramc svg path { fill: none; stroke: currentColor; stroke-width: 1.1; }
.gramc svg polygon, .gramc svg text { fill: currentColor; }
.gramc svg ellipse { fill: #3d7cc914; stroke: var(--accent); stroke-width: 1.2; }
.gramc svg text { font-size: 12.5px; text-anchor: middle; dominant-baseline: central; }
.gramc svg rect { fill: var(--ground); }
"""
