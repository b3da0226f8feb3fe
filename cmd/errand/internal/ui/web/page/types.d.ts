// What the server sends, as the modules' JSDoc names it.

/** A proposal, as diff.go's file. */
interface ChangedFile {
  id: string;
  revision: number;
  task: string;
  run: string;
  path: string;
  state: string;
  kind: "new" | "changed" | "moved" | "deleted" | "commits" | "action";
  rank: number;
  added?: number;
  removed?: number;
  detail?: string;
  flags?: string[];
  reason?: string;
  decidedBy?: string;
  folded?: boolean;
  byCommand?: boolean;
  inherited?: boolean;
  merged?: boolean;
  amended?: boolean;
  blocked?: boolean;
  twin?: boolean;
}

interface DiffLine {
  kind: "added" | "removed" | "same" | "hunk" | "note";
  old?: number;
  new?: number;
  hunk?: number;
  continued?: boolean;
  hidden?: boolean;
  spans: { text: string; syntax?: string; changed?: boolean }[];
}

/** One page of a diff, as diff.go's diff. */
interface DiffPage {
  file: ChangedFile;
  checks: { checks: Execution[] };
  lines: DiffLine[];
  total: number;
  hunks: number;
  allowable: boolean;
  editable: boolean;
  settleable: boolean;
}

/** A check or a command. */
interface Execution {
  id: string;
  task: string;
  name: string;
  command: string;
  state: string;
  startedAt?: string;
}

interface Question {
  id: string;
  task: string;
  text: string;
  options: string[];
  access?: object;
}

/** What dom.js's h returns, a list of those, or nothing. */
type View = unknown;
