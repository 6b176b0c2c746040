-- Channel statistics: a running report on each channel and day, with the minute of its last bid.
local bid_report = require "bid_report"
local nexmark = require "nexmark"

return function(graph)
  local bids = graph:input "bids"
    :map(function(bid)
      return {
        channel = bid.channel, day = nexmark.day(bid.date_time), minute = nexmark.minute(bid.date_time),
        rank = nexmark.rank(bid.price), bidder = bid.bidder, auction = bid.auction,
      }
    end)
    :partition_by("by-channel", function(bid) return bid.channel .. "/" .. bid.day end)

  bid_report(bids):send_to "results"
end
