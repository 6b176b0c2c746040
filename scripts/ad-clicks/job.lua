-- Matches each click on an ad to the impression that led to it. Try it on the samples:
--
--   neap run scripts/ad-clicks --input-format records \
--     --input impressions=scripts/ad-clicks/impressions.jsonl --input clicks=scripts/ad-clicks/clicks.jsonl
local neap = require "neap"

return neap.application {
  name = "ad-clicks",
  streams = "attribution",
  -- Both topics are keyed by the impression's id, and have equally many partitions.
  inputs = { impressions = { topic = "ad-impressions" }, clicks = { topic = "ad-clicks" } },
  outputs = { attributed = { topic = "attributed-clicks" } },
}
