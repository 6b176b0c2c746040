-- Average selling price by seller: the mean winning bid of the seller's last 10 closed auctions, rounded down.
local nexmark = require "nexmark"

-- Keeps an auction's highest bid, and passes it on when no more can come.
local function auctioneer()
  return {
    init = function(self, context) self.best, self.scheduler = context.task:store "best", context.task.scheduler end,
    apply = function(self, sale, auction)
      local best = self.best:get(auction)
      if not best then self.scheduler:schedule(auction, sale.expires + nexmark.GRACE_MS + 1, { time = "event" }) end
      if not best or sale.price > best.price then self.best:put(auction, sale) end
    end,
    on_timer = function(self, auction, emit)
      emit(self.best:get(auction))
      self.best:delete(auction)
    end,
  }
end

return function(graph)
  nexmark.valid_bids(graph, function(auction, bid)
    return { id = auction.id, seller = auction.seller, expires = auction.expires, price = bid.price }
  end)
    :process("close", auctioneer())
    :partition_by("by-seller", function(sale) return sale.seller end)
    :top("last-ten", 10, function(sale) return { sale.expires, sale.id } end)
    :map(function(sales)
      local sum = 0
      for _, sale in ipairs(sales) do sum = sum + sale.price end
      return { seller = sales[1].seller, price = sum // #sales }
    end)
    :send_to "results"
end
