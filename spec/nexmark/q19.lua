-- Top ten: each auction's highest bids, as a list. Of equal bids, the earlier ranks higher.
return function(graph)
  graph:input "bids"
    :top("top-ten", 10, function(bid) return bid.price end)
    :send_to "results"
end
