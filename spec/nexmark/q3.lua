-- Local item suggestion: the auctions of category 10 whose sellers live in Oregon, Idaho or California.
local STATES = { OR = true, ID = true, CA = true }

return function(graph)
  local sellers = graph:input "people"
    :filter(function(person) return STATES[person.state] end)
    :to_table "sellers"

  graph:input "auctions"
    :filter(function(auction) return auction.category == 10 end)
    :map(function(auction) return { id = auction.id, seller = auction.seller } end)
    :to_table "items"
    :join("local-items", sellers, function(item, seller)
      return { name = seller.name, city = seller.city, state = seller.state, id = item.id }
    end, { key = function(item) return item.seller end })
    :send_to "results"
end
