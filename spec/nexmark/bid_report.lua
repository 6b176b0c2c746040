-- The aggregate of q15 and q16: bids, distinct bidders and distinct auctions, in all and in each rank of price.
-- An accumulator is stored whole after each message, so who has been counted is kept apart, in the store `seen`.
local function columns(name)
  return { total = "total_" .. name, "rank1_" .. name, "rank2_" .. name, "rank3_" .. name }
end
local BIDS, BIDDERS, AUCTIONS = columns "bids", columns "bidders", columns "auctions"

local function empty()
  local report = {}
  for _, names in ipairs { BIDS, BIDDERS, AUCTIONS } do
    for _, name in pairs(names) do report[name] = 0 end
  end
  return report
end

local function increment(report, name) report[name] = report[name] + 1 end

-- An entry has a bit for each rank in which its bidder or auction has been counted.
local function count_once(seen, entry, rank, report, names)
  local ranks = seen:get(entry) or 0
  if ranks & 1 << rank ~= 0 then return end
  seen:put(entry, ranks | 1 << rank)
  if ranks == 0 then increment(report, names.total) end
  increment(report, names[rank])
end

-- Gives the table of each key's report. A bid has `rank`, `bidder`, `auction` and `day`, and may have `channel` and
-- `minute`.
return function(bids)
  return bids:aggregate("report", empty, {
    init = function(self, context) self.seen = context.task:store "seen" end,
    apply = function(self, report, bid, key)
      report.day, report.channel = bid.day, bid.channel
      if bid.minute and bid.minute > (report.minute or "") then report.minute = bid.minute end
      increment(report, BIDS.total)
      increment(report, BIDS[bid.rank])
      count_once(self.seen, key .. "/bidder/" .. bid.bidder, bid.rank, report, BIDDERS)
      count_once(self.seen, key .. "/auction/" .. bid.auction, bid.rank, report, AUCTIONS)
      return report
    end,
  })
end
