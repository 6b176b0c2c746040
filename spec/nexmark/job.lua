-- One descriptor for every query: NEXMARK_QUERY=q5 neap run spec/nexmark --brokers HOST:PORT
-- People and auctions are keyed by their id, and bids by their auction's.
local query = os.getenv "NEXMARK_QUERY" or "q0"

local SALES, SELLERS = { "auctions", "bids" }, { "auctions", "people" }
local READS = { q3 = SELLERS, q4 = SALES, q6 = SALES, q8 = SELLERS, q9 = SALES, q20 = SALES }
local STORES = { q6 = { best = {} }, q15 = { seen = {} }, q16 = { seen = {} } }

local inputs = {}
for _, id in ipairs(READS[query] or { "bids" }) do inputs[id] = { time = "date_time" } end

return require("neap").application {
  name = "nexmark-" .. query,
  streams = query,
  inputs = inputs,
  outputs = { results = { topic = "nexmark-" .. query } },
  stores = STORES[query],
  tables = query == "q13" and { side = { global = true } } or nil,
}
