-- Bidding statistics: a running report on each day.
local bid_report = require "bid_report"
local nexmark = require "nexmark"

return function(graph)
  local bids = graph:input "bids"
    :map(function(bid)
      return {
        day = nexmark.day(bid.date_time), rank = nexmark.rank(bid.price), bidder = bid.bidder, auction = bid.auction,
      }
    end)
    :partition_by("by-day", function(bid) return bid.day end)

  bid_report(bids):send_to "results"
end
