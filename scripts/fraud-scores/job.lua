-- Has a service score each payment, 64 at a time, and blocks a card after its third risky one. With a service that
-- answers a POST with { "risk": 0.12 }, try it on the samples:
--
--   neap run scripts/fraud-scores --set app.scorer.url=http://localhost:8080/score \
--     --input-format records --input payments=scripts/fraud-scores/payments.jsonl
local neap = require "neap"

return neap.application {
  name = "fraud-scores",
  task = "screen",
  inputs = { payments = {} },
  outputs = { decisions = {} },
  stores = { strikes = {} },
  config = {
    ["task.max.concurrency"] = 64,
    ["app.scorer.url"] = "http://localhost:8080/score",
  },
}
