-- Counts the views of each page. Try it on the sample:
--
--   neap run scripts/page-counts --input views=scripts/page-counts/views.jsonl
local neap = require "neap"

return neap.application {
  name = "page-counts",
  task = "counter",
  inputs = { views = { topic = "page-views" } },
  outputs = { counts = {} },
  stores = { totals = {} },
}
