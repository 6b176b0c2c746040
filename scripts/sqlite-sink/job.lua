-- Copies a topic into SQLite, each record exactly once. It needs LuaSQL (Debian: lua-sql-sqlite3). Try it:
--
--   neap run scripts/sqlite-sink --input orders=scripts/sqlite-sink/orders.jsonl --set app.database=/tmp/orders.db
local neap = require "neap"

return neap.application {
  name = "sqlite-sink",
  task = "sink",
  container_context = "database",
  inputs = { orders = {} },
  config = { ["app.database"] = "orders.db" },
}
