-- Selection: the prices bid in every 123rd auction.
return function(graph)
  graph:input "bids"
    :filter(function(bid) return bid.auction % 123 == 0 end)
    :map(function(bid) return { auction = bid.auction, price = bid.price } end)
    :send_to "results"
end
