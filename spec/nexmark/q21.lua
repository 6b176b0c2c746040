-- Channel id: the bids whose channel is well known or whose URL names one, with its id.
local KNOWN = { apple = "0", google = "1", facebook = "2", baidu = "3" }

return function(graph)
  graph:input "bids"
    :map(function(bid)
      local id = KNOWN[bid.channel:lower()] or ("&" .. bid.url):match "&channel_id=([^&]*)"
      return id
        and { auction = bid.auction, bidder = bid.bidder, price = bid.price, channel = bid.channel, channel_id = id }
    end)
    :send_to "results"
end
