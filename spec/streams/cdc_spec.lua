local debezium = require "spec.support.debezium"
local graph = require "spec.support.graph"
local null = require("neap").json.null
local script = require "spec.support.script"

local INPUT = '{ unwrap = "debezium", time = "source.ts_ms" }'
local INPUTS = ("{ a = %s, b = %s }"):format(INPUT, INPUT)

local function latest(job)
  local rows = {}
  for _, record in ipairs(job:output "out") do rows[record.key] = record.value end
  return rows
end

describe("Debezium's topics, on several partitions,", function()
  after_each(graph.clean_up)

  local time = debezium.T

  -- A delete is followed by its tombstone.
  local function change(job, input, id, op, row, wrapped)
    local key = debezium.key(('{"id":%d}'):format(id), wrapped and input)
    time = time + 1
    job:send(input, key, debezium.change(op, row, wrapped, time))
    if op == "d" then job:send(input, key, nil) end
  end

  for _, wrapped in ipairs { false, true } do
    it(("give the database's own join and totals, %s the schema"):format(wrapped and "with" or "without"), function()
      local job = graph.start([[
        graph:input "a":to_table "orders"
          :left_join("sales", graph:input "b":to_table "customers",
            function(order, buyer) return { cents = order.cents, country = buyer and buyer.country or "?" } end,
            { key = function(order) return order.customer end })
          :group_by("totals", function(sale) return sale.country end)
          :aggregate(zero, function(sum, sale) return sum + sale.cents end,
            function(sum, sale) return sum == sale.cents and neap.TOMBSTONE or sum - sale.cents end)
          :send_to "out"]], { inputs = INPUTS, partitions = { a = 3, b = 2 } })
      local tables, random = { a = {}, b = {} }, math.random
      math.randomseed(wrapped and 1 or 2)
      for step = 1, 200 do
        local input, id, new_id = random(2) == 1 and "a" or "b", random(12), random(12)
        local rows = tables[input]
        local row = input == "b" and { country = "c" .. random(4) }
          or { cents = random(100), customer = random(8) == 1 and null or random(12) }
        if rows[id] and random(3) == 1 then
          change(job, input, id, "d", nil, wrapped)
          id, row, rows[id] = new_id, rows[id], nil -- The primary key changes, if the new one is free.
          if rows[id] then row = nil end
        end
        if row then
          change(job, input, id, rows[id] and "u" or step < 20 and "r" or "c", row, wrapped)
          rows[id] = row
        end
      end

      local totals = {}
      for _, order in pairs(tables.a) do
        local country = (tables.b[order.customer] or { country = "?" }).country
        totals[country] = (totals[country] or 0) + order.cents
      end
      assert.is_not_nil(next(totals, (next(totals))))
      assert.are.same(totals, latest(job))
    end)
  end

  describe("when joined by their primary keys,", function()
    local function join(before_a, before_b, wrapped)
      local job = graph.start(([[
        graph:input "a"%s:to_table "a"
          :join("both", graph:input "b"%s:to_table "b", function(a, b) return a.n + b.n end)
          :send_to "out"]]):format(before_a, before_b), { inputs = INPUTS, partitions = 3 })
      for id = 1, 6 do
        change(job, "a", id, "c", { n = id }, wrapped)
        change(job, "b", id, "c", { n = 10 }, wrapped)
      end
      change(job, "b", 6, "d", nil, wrapped)
      return latest(job)
    end
    local ALL = { ["1"] = 11, ["2"] = 12, ["3"] = 13, ["4"] = 14, ["5"] = 15 }
    local MOVE_A, MOVE_B = ':partition_by("move-a", by_key)', ':partition_by("move-b", by_key)'

    it("meet if those are spelt alike, or after partition_by", function()
      assert.are.same(ALL, join("", "", false))
      assert.are.same(ALL, join(MOVE_A, MOVE_B, true))
    end)

    it("are refused otherwise", function()
      script.mentions(script.failure(join, "", "", true), "join 'both'", "Debezium partitions by", "partition_by")
      script.mentions(script.failure(join, MOVE_A, "", false), "join 'both'", "Debezium partitions by")
    end)
  end)

  it("serve as a global table, by a foreign key that is a number", function()
    local job = graph.start([[
      graph:input "a"
        :join_table("people", function(_, person) return person and person.name end,
          { key = function(order) return order.customer end })
        :send_to "out"]], {
      inputs = ("{ a = %s }"):format(INPUT), partitions = 3,
      declare = 'tables = { people = { topic = "people", global = true, unwrap = "debezium" } }',
    })
    change(job, "people", 7, "r", { name = "Ann" }, true)
    change(job, "a", 1, "c", { customer = 7 }, true)
    change(job, "a", 2, "c", { customer = 7 }, true)
    change(job, "a", 2, "d", nil, true)
    assert.are.same({ ["1"] = "Ann" }, latest(job))
  end)
end)
