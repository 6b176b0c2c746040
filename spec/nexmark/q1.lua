-- Currency conversion: every bid, with its exact price in euros.
local nexmark = require "nexmark"

return function(graph)
  graph:input "bids"
    :map(function(bid)
      bid.price, bid.channel, bid.url = bid.price * nexmark.EUROS_PER_DOLLAR, nil, nil
      return bid
    end)
    :send_to "results"
end
