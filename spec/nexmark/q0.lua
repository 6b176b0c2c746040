-- Pass-through: every bid, without its channel and URL.
return function(graph)
  graph:input "bids"
    :map(function(bid)
      bid.channel, bid.url = nil, nil
      return bid
    end)
    :send_to "results"
end
