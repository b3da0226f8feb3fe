// Colours a line of code by what most languages share. A hunk lacks the context that a real lexer needs.

const keywords = new Set(`as async await break case catch chan class const continue def default defer del do done elif else elsif end enum esac except export
  extends false False fi final finally fn for from func function go if impl implements import in interface is lambda let loop match mod module mut namespace
  new nil None not null package pass private protected pub public raise range return select self static struct super switch then this throw throws trait
  true True try type typeof undefined use using val var void when where while with yield`.split(/\s+/));

const [slashes, hashes, dashes] = [String.raw`//.*|/\*.*?(?:\*/|$)|^\s*\*(?:\s.*|/|$)`, String.raw`(?<!\S)#.*`, "--.*"];
const comments = [
  [/\.(go|[cm]?[jt]sx?|rs|java|kts?|scala|swift|cs|c|h|cc|cpp|hpp|php|dart|proto|zig|s?css|jsonc?|gradle)$/i, slashes],
  [/\.(pyi?|rb|sh|bash|zsh|pl|r|exs?|toml|ya?ml|tf|nix|conf|ini|mk)$|(^|\/)(Makefile|Dockerfile)$/i, hashes],
  [/\.(sql|lua|hs|elm)$/i, dashes],
  [/\.(html?|xml|svg|vue|svelte)$/i, "<!--.*?(?:-->|$)"],
];
const string = /"(?:\\.|[^"\\])*"|(?<![\w&<])'(?:\\.|[^'\\])*'|`[^`]*`/.source;
const longestColoured = 1000;

// lexer returns a function that gives a line's coloured stretches, as [start, end, kind].
export function lexer(path) {
  const comment = comments.find(([name]) => name.test(path))?.[1];
  if (!comment) return () => [];
  const token = new RegExp(String.raw`(?<comment>${comment})|(?<string>${string})|(?<number>\b\d[\w.]*)|(?<name>\w+)`, "g");
  return (text) => [...(text.length > longestColoured ? "" : text).matchAll(token)].flatMap(({ 0: found, index, groups }) => {
    const kind = groups.name ? keywords.has(found) && "keyword" : Object.keys(groups).find((name) => groups[name]);
    return kind ? [[index, index + found.length, kind]] : [];
  });
}
