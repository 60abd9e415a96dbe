/** Markdown's block structure: paragraphs, headings, code, quotes, lists and tables. No DOM. */

/**
 * An element to be. It has `children`, or `inline` Markdown, or literal `code`.
 * @typedef {object} Block
 * @property {string} tag
 * @property {Record<string, string>} [attributes]
 * @property {Block[]} [children]
 * @property {string} [inline]
 * @property {string} [code]
 * @property {number} [line] Where it begins among the lines that were parsed.
 *
 * @typedef {[Block, number] | undefined} Parsed A block and the index of the line after it.
 */

const MAX_DEPTH = 12;
const MAX_COLUMNS = 64;
const FENCE = /^( *)(`{3,}(?=[^`]*$)|~{3,}) *(\S*)/;
const HEADING = /^ {0,3}(#{1,6})(?: +(.*))?$/s;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)])(?: {1,4}|$)/;
const TASK = /^\[([ xX])\] +/;

/** @param {string[]} lines @returns {Block[]} */
export function parseBlocks(lines, depth = 0) {
  const blocks = [];
  for (let at = 0; at < lines.length;) {
    if (isBlank(lines[at])) {
      at += 1;
      continue;
    }
    const [block, next] =
      code(lines, at) ??
      oneLiner(lines, at) ??
      (depth < MAX_DEPTH ? (quote(lines, at, depth) ?? list(lines, at, depth)) : undefined) ??
      table(lines, at) ??
      paragraph(lines, at);
    blocks.push({ ...block, line: at });
    at = next;
  }
  return blocks;
}

/** A fence that is never closed runs to the end. @param {string[]} lines @param {number} at @returns {Parsed} */
function code(lines, at) {
  const [, indent, fence, language] = FENCE.exec(lines[at]) ?? [];
  if (!fence) return undefined;
  const closing = new RegExp(`^ *${fence[0]}{${fence.length},}\\s*$`);
  const end = findLine(lines, at + 1, (line) => closing.test(line));
  const body = lines.slice(at + 1, end).map((line) => dedent(line, indent.length));
  return [{ tag: "pre", attributes: { "data-language": language }, code: body.join("\n") }, end + 1];
}

/** @param {string[]} lines @param {number} at @returns {Parsed} */
function oneLiner(lines, at) {
  if (RULE.test(lines[at])) return [{ tag: "hr" }, at + 1];
  const [, marks, title = ""] = HEADING.exec(lines[at]) ?? [];
  return marks ? [{ tag: `h${marks.length}`, inline: title.trim() }, at + 1] : undefined;
}

/** @param {string[]} lines @param {number} at @param {number} depth @returns {Parsed} */
function quote(lines, at, depth) {
  const end = findLine(lines, at, (line) => !QUOTE.test(line));
  const quoted = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return quoted.length ? [{ tag: "blockquote", children: parseBlocks(quoted, depth + 1) }, end] : undefined;
}

/** @param {string[]} lines @param {number} at @param {number} depth @returns {Parsed} */
function list(lines, at, depth) {
  const first = ITEM.exec(lines[at]);
  if (!first) return undefined;
  const ordered = first[2].length > 1;
  /** @type {Block[]} */
  const children = [];
  for (let item; at < lines.length && (item = ITEM.exec(lines[at]));) {
    if (item[2].length > 1 !== ordered || RULE.test(lines[at])) break;
    const [marker, indent] = item;
    // Models often indent less than the marker's width, so any two spaces more continue the item.
    const end = findLine(lines, at + 1, (line) => !isBlank(line) && indentOf(line) < indent.length + 2);
    const opening = lines[at].slice(marker.length);
    const [box = "", mark] = TASK.exec(opening) ?? [];
    const body = [opening.slice(box.length), ...lines.slice(at + 1, end).map((line) => dedent(line, marker.length))];
    const attributes = box ? { "data-task": mark === " " ? "open" : "done" } : undefined;
    children.push({ tag: "li", attributes, children: parseBlocks(body, depth + 1) });
    at = end;
  }
  return [
    ordered ? { tag: "ol", attributes: { start: first[2].slice(0, -1) }, children } : { tag: "ul", children },
    at,
  ];
}

/** @param {string[]} lines @param {number} at @returns {Parsed} */
function table(lines, at) {
  const alignments = columnsAt(lines, at);
  if (!alignments) return undefined;
  /** @param {string} line @param {string} tag */
  const row = (line, tag) => ({
    tag: "tr",
    children: cells(line).map((inline, at) => ({ tag, attributes: { class: alignments[at] ?? "left" }, inline })),
  });
  const end = findLine(lines, at + 2, (line) => !line.includes("|"));
  const head = { tag: "thead", children: [row(lines[at], "th")] };
  const body = { tag: "tbody", children: lines.slice(at + 2, end).map((line) => row(line, "td")) };
  return [{ tag: "table", children: [head, body] }, end];
}

/** Each column's alignment, if a table begins here. @param {string[]} lines @param {number} at */
function columnsAt(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return undefined;
  const rules = cells(lines[at + 1]);
  if (!rules.length || rules.length > MAX_COLUMNS || !rules.every((rule) => /^:?-+:?$/.test(rule))) return undefined;
  return cells(lines[at]).map((_, column) => {
    const rule = rules[column] ?? "";
    return rule.endsWith(":") ? (rule.startsWith(":") ? "center" : "right") : "left";
  });
}

/** Models seldom escape a bar within code, as in `str | None`. @param {string} line */
function cells(line) {
  const escaped = line.trim().replace(/`[^`]*`/g, (span) => span.replace(/(?<!\\)\|/g, "\\|"));
  const inner = escaped.replace(/^\||(?<!\\)\|$/g, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

/** @param {string[]} lines @param {number} at @returns {[Block, number]} */
function paragraph(lines, at) {
  const end = findLine(
    lines,
    at + 1,
    (line, index) =>
      isBlank(line) || [FENCE, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(line)) || columnsAt(lines, index),
  );
  return [{ tag: "p", inline: lines.slice(at, end).join("\n").trim() }, end];
}

/** @param {string[]} lines @param {number} from @param {(line: string, index: number) => unknown} wanted */
function findLine(lines, from, wanted) {
  while (from < lines.length && !wanted(lines[from], from)) from += 1;
  return from;
}

/** @param {string} line */
function isBlank(line) {
  return !/\S/.test(line);
}

/** @param {string} line */
function indentOf(line) {
  return line.startsWith("\t") ? 4 : line.search(/[^ ]|$/);
}

/** @param {string} line @param {number} width */
function dedent(line, width) {
  return line.slice(Math.min(width, line.startsWith("\t") ? 1 : indentOf(line)));
}
