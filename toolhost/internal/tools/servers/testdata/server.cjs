// A server made with the official TypeScript SDK. With "http", it serves the socket that it inherits as descriptor 3.
const { randomUUID } = require("node:crypto");
const { createServer } = require("node:http");
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
const { StreamableHTTPServerTransport } = require("@modelcontextprotocol/sdk/server/streamableHttp.js");
const { z } = require("zod");
const { z: z3 } = require("zod/v3");

const server = new McpServer({ name: "sample", version: "1" }, { instructions: "Measure twice." });
const tree = z.object({ kind: z.literal("tree"), children: z.array(z.lazy(() => tree)).default([]) });
const inputSchema = { anything: z.any(), either: z.union([z.int(), z.string()]), pair: z.tuple([z.string(), z.int()]), tree: tree.nullish() };

server.registerTool("shapes", { inputSchema }, ({ anything, either, pair, tree }) => ({
  content: [{ type: "text", text: [anything.key, either, ...pair, tree?.children.length ?? 0].join(" ") }],
}));
// With zod 3, the second use of a schema becomes a reference into the tuple.
const side = z3.number();
server.registerTool("picture", { inputSchema: { png: z3.string(), size: z3.tuple([side, side]).optional() } }, ({ png }) => ({
  content: [{ type: "image", data: png, mimeType: "image/png" }],
}));
server.registerTool("crash", {}, () => process.exit(1));

console.log("Listening.");
if (process.argv[2] === "http") {
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
  server.connect(transport).then(() => createServer((request, response) => transport.handleRequest(request, response)).listen({ fd: 3 }));
} else {
  server.connect(new StdioServerTransport());
}
