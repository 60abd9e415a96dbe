/** Line icons on a 16-unit grid. */

const SVG = "http://www.w3.org/2000/svg";

const PATHS = {
  agent: "M8 1.8l5.4 3.1v6.2L8 14.2l-5.4-3.1V4.9zM8 6.3a1.7 1.7 0 100 3.4 1.7 1.7 0 000-3.4",
  check: "M3 8.5l3.2 3.2L13 4.8",
  chevron: "M6 4l4 4-4 4",
  close: "M4 4l8 8M12 4l-8 8",
  copy: "M6 6h7.5v7.5H6zM10 3.5v-1H2.5V10h1",
  down: "M8 3v10M4 9l4 4 4-4",
  edit: "M2.5 13.5l.7-3L11 2.7 13.3 5l-7.8 7.8z",
  key: "M5.2 8a2.8 2.8 0 100 5.6 2.8 2.8 0 000-5.6M7.2 8.8L13.5 2.5M11.3 4.7l1.9 1.9",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  panel: "M2 3h12v10H2zM10 3v10",
  plus: "M8 3v10M3 8h10",
  refresh: "M13 8a5 5 0 11-1.6-3.7M12 1.8v3H9",
  send: "M8 13V3M4 7l4-4 4 4",
  shield: "M8 1.8l5 1.8v4c0 3-2 5.3-5 6.6-3-1.3-5-3.6-5-6.6v-4zM8 5.2v3M8 10.5v.1",
  stop: "M4.5 4.5h7v7h-7z",
  store: "M3 4c0-2.4 10-2.4 10 0S3 6.4 3 4v8c0 2.4 10 2.4 10 0V4M3 8c0 2.4 10 2.4 10 0",
  theme: "M8 2.5a5.5 5.5 0 100 11 5.5 5.5 0 000-11v11M8 5.5h4.5M8 8h5.5M8 10.5h4.5",
  tool: "M3 4.5L6.5 8 3 11.5M8.5 12H13",
  trash: "M3 4.5h10M6.3 4.5v-2h3.4v2M4.3 4.5l.6 9h6.2l.6-9",
};

/** @param {keyof typeof PATHS} name */
export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("class", `icon icon-${name}`);
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}
