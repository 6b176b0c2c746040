-- Processing time: how many bids each bidder made in each 10 s of the clock.
local neap = require "neap"

return function(graph)
  graph:input "bids"
    :map(function(bid) return bid.bidder end)
    :partition_by("by-bidder", function(bidder) return bidder end)
    :window("by-clock", neap.tumbling(10000, { time = "processing" }))
    :count()
    :map(function(pane, bidder)
      return { bidder = tonumber(bidder), bid_count = pane.value, start_ms = pane.start_ms, end_ms = pane.end_ms }
    end)
    :send_to "results"
end
