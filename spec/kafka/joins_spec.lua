local command = require "spec.support.command"
local compare_lines = require "spec.support.compare_lines"
local json = require("neap").json
local kafka = require "spec.support.kafka"
local model = require "spec.streams.model.model"
local place = require("spec.streams.model.stream").place

local PARTITIONS, EVENTS, START_MS = 4, 9000, 1700000000000

local SHOP = [[
  return function(graph)
    local orders = graph:input "orders"
    orders:to_table "open-orders"
      :join("with-customer", graph:input "customers":to_table "known-customers",
        function(order, customer) return { amount = order.amount, region = customer.region } end,
        { key = function(order) return order.customer end })
      :group_by("by-region", function(row) return row.region end)
      :aggregate(function() return 0 end, function(sum, row) return sum + row.amount end,
        function(sum, row) return sum - row.amount end)
      :send_to "totals"
    orders:left_join("paid", graph:input "payments",
      function(order, payment) return order.time .. " paid at " .. (payment and payment.time or "no time") end,
      { before_ms = 0, after_ms = 500, grace_ms = 100 }):send_to "receipts"
  end]]

-- Orders change their customers, customers move, and both are deleted.
local function draw(number)
  local stream = math.random(20) == 1 and "customers" or math.random(3) == 1 and "payments" or "orders"
  local record = { stream = stream, key = tostring(math.random(stream == "customers" and 50 or 300)) }
  record.partition, record.timestamp = place(record.key, PARTITIONS), START_MS + number - math.random(0, 100)
  record.value = math.random(10) > 1 and {
    time = record.timestamp, amount = math.random(1000), customer = math.random(55), region = "r" .. math.random(8),
  } or nil
  return record
end

local function last_of_each_key(lines)
  local last = {}
  for _, line in ipairs(lines) do last[line:match "%S+"] = line end
  return last
end

describe("joins on Kafka", function()
  after_each(command.clean_up)

  it("give the model's totals by a foreign key and its left join's results, in two containers and through kill -9",
    function()
      local input, output = { time = "time" }, { value = "string" }
      local job = kafka.job { streams = SHOP, partitions = PARTITIONS, outputs = { totals = output, receipts = output },
        inputs = { orders = input, payments = input, customers = input } }
      local expected = model.start(SHOP, PARTITIONS)
      math.randomseed(1)
      local function produce(first, last)
        local lines = { orders = {}, payments = {}, customers = {} }
        for number = first, last do
          local record = draw(number)
          expected.read(record)
          table.insert(lines[record.stream], record.key .. "\t" .. (record.value and json.encode(record.value) or ""))
        end
        for _, id in ipairs { "payments", "orders", "customers" } do job:produce(id, lines[id], { "-Z" }) end
      end

      local settings = { ["job.guarantee"] = "exactly_once", ["task.commit.ms"] = 100 }
      local doomed, survivor = job:spawn(settings), job:spawn(settings)
      job:await_members(doomed, 2)
      produce(1, EVENTS // 3)
      job:await_values(doomed, "receipts", 1)
      produce(EVENTS // 3 + 1, EVENTS * 2 // 3)
      doomed:kill()
      produce(EVENTS * 2 // 3 + 1, EVENTS)
      job:await_checkpoint(survivor)
      survivor:stop()
      job:finish(settings)

      local lines = { totals = {}, receipts = {} }
      expected.finish()
      for _, record in ipairs(expected.sent) do
        table.insert(lines[record.output], record.key .. " " .. record.value)
      end
      compare_lines("the receipts", lines.receipts, job:values("receipts", "%k %s"))
      assert.are.same(last_of_each_key(lines.totals), last_of_each_key(job:values("totals", "%k %s")))
    end)
end)
