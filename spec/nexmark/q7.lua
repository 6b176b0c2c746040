-- Highest bid: those with the highest price of each 10 s. Only each auction's own highest have to change task.
local neap = require "neap"
local nexmark = require "nexmark"

local function price_of(bid) return bid.price end
local function bids_of(pane) return pane.value end

return function(graph)
  graph:input "bids"
    :map(function(bid)
      bid.channel, bid.url = nil, nil
      return bid
    end)
    :window("per-auction", neap.tumbling(10000, { grace_ms = nexmark.GRACE_MS }))
    :top(1, price_of, { ties = true })
    :flat_map(bids_of)
    :partition_by("by-window", function(bid) return bid.date_time // 10000 end)
    :window("overall", neap.tumbling(10000))
    :top(1, price_of, { ties = true })
    :flat_map(bids_of)
    :send_to "results"
end
