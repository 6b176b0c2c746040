-- What the job reads, writes and keeps. Check it with `neap check .`
local neap = require "neap"

return neap.application {
  name = "JOB_NAME",
  task = "task", -- task.lua
  container_context = "prices", -- prices.lua
  inputs = { orders = {} }, -- On Kafka, a stream's topic is its id, unless it sets `topic`.
  outputs = { totals = {} },
  stores = { spent = {} },
  config = { ["app.currency"] = "EUR" },
}
