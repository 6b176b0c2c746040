-- A context factory. What `create` returns is shared by all tasks in the container, so this is the place for
-- a connection or a lookup table. It may have `start` and `stop` methods.
local Prices = {}
Prices.__index = Prices

local PRICES = { coffee = 3, tea = 2, cake = 5 }

---@param job neap.JobContext
---@return table
function Prices.create(job)
  return setmetatable({ currency = job.config:get "app.currency" }, Prices)
end

---@param item string
---@return integer
function Prices:of(item)
  return PRICES[item] or error(("there is no price for '%s'; add it to PRICES"):format(item))
end

return Prices
