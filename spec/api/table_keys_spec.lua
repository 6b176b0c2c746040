local command = require "spec.support.command"
local script = require "spec.support.script"
local mentions = script.mentions

local LOOK_UP = [[return {
  init = function(self, context) self.rows = context.task:table "rows" end,
  process = function(self, envelope, collector)
    collector:send("out", nil, self.rows:get(envelope.value or envelope.key) or "miss")
  end,
}]]

local function start(key, partitions, task)
  return script.start { partitions = partitions, modules = { task = task or LOOK_UP },
    job = { inputs = { orders = { key = key }, wide = {} }, tables = { rows = { topic = "rows", key = key } } } }
end

describe("a table's keys", function()
  after_each(script.close_all)

  -- Each group's spellings are equal as values, and differ from those of all other groups.
  local function assert_groups(serde, groups)
    local job, expected = start(serde, 1), {}
    for round = 1, 3 do
      for i, group in ipairs(groups) do
        job:send("rows", nil, round * 100 + i, { raw_key = group[round % #group + 1] })
      end
      for i, group in ipairs(groups) do
        for _, spelling in ipairs(group) do
          job:send("orders", nil, nil, { raw_key = spelling })
          expected[#expected + 1] = round * 100 + i
        end
      end
    end
    assert.are.same(expected, script.sent(job))
  end

  it("hit the same row however their JSON is spelt", function()
    assert_groups("json", {
      { '{"shop":1, "item":2}', '{"item":2,"shop":1}', ' {"item" : 2.0, "shop":7, "\\u0073hop":1e0}\n' },
      { '{"shop":2,"item":1}' },
      { '[1, {"b":null, "a":[ ]}]', '[1,{"a":[],"b":null}]' },
      { '"é/"', '"\\u00e9\\/"' },
      { "100", "1e2", "100.00" },
      { '"100"' },
      { "-0.015", "-15E-3", "-0.0150" },
      { "0", "-0.0", "0e9" },
      { "1e300", "10e+299" },
      { "12345678901234567890123", "1.2345678901234567890123e22" },
      { "12345678901234567890124" },
    })
  end)

  it("hit the same row however their MessagePack is spelt", function()
    assert_groups("msgpack", {
      { "\x82\xa1a\x01\xa1b\x02", "\xde\0\2\xd9\1b\xcc\2\xa1a\xd1\0\1" },
      { "\x92\x01\x02", "\xdc\0\2\x01\xca" .. (">f"):pack(2) },
      { "\xff", "\xd3" .. (">i8"):pack(-1), "\xcb" .. (">d"):pack(-1) },
      { "\xcc\xff", "\xd1\0\xff" },
      { "\xd1\xff\x7f", "\xd2\xff\xff\xff\x7f" },
      { "\xca" .. (">f"):pack(0.5), "\xcb" .. (">d"):pack(0.5) },
      { "\xa2hi", "\xda\0\2hi", "\xc4\2hi" },
    })
  end)

  it("are deleted by a tombstone in another spelling", function()
    local job = start("json", 1)
    job:send("rows", nil, "found", { raw_key = '{"a":1,"b":2}' })
    job:send("rows", nil, nil, { raw_key = '{"b":2, "a":1}' })
    job:send("orders", { a = 1, b = 2 })
    assert.are.same({ "miss" }, script.sent(job))
  end)
end)

describe("a task's table", function()
  after_each(script.close_all)

  local function crc32(key)
    local crc = 0xffffffff
    for i = 1, #key do
      crc = crc ~ key:byte(i)
      for _ = 1, 8 do crc = crc >> 1 ~ (crc & 1) * 0xedb88320 end
    end
    return (crc ~ 0xffffffff) % 4
  end

  local function fnv1a(key)
    local hash = 0x811c9dc5
    for i = 1, #key do hash = (hash ~ key:byte(i)) * 0x01000193 & 0xffffffff end
    return math.abs((("i4"):unpack(("I4"):pack(hash)))) % 4
  end

  local function murmur2() end -- What a spec's send does by itself.
  local function custom(key) return key:match "%d+" // 3 % 4 end

  local function write(job, stream, place, form, last)
    for i = 1, last do
      local key = (form or "customer-%d"):format(i)
      job:send(stream, nil, stream == "rows" and "hit" or nil, { raw_key = key, partition = place(key) })
    end
  end

  -- Forty rows, and then orders for them and for forty customers that do not exist.
  local function join(rows, orders, options)
    options = options or {}
    local job = start(options.key, options.partitions or 4, options.task)
    write(job, "rows", rows, options.row_form, 40)
    local ran, problem = pcall(write, job, "orders", orders, options.order_form, 80)
    local counts = { hit = 0, miss = 0 }
    for _, result in ipairs(script.sent(job)) do counts[result] = counts[result] + 1 end
    return ran and counts or problem
  end

  local RIGHT = { hit = 40, miss = 40 }

  it("only misses absent keys when both sides have one partitioner, whichever it is", function()
    for _, place in ipairs { murmur2, crc32, fnv1a, custom, function() return 2 end } do
      assert.are.same(RIGHT, join(place, place))
    end
  end)

  it("names both partitioners when they differ, and the remedy", function()
    mentions(join(crc32, murmur2), "table 'rows'", "rows were partitioned by CRC32", "'orders' seemingly by murmur2",
      "global = true", "kcat -X partitioner=murmur2_random")
    mentions(join(murmur2, crc32), "rows were partitioned by murmur2", "partitioner=")
    mentions(join(fnv1a, murmur2), "rows were partitioned by FNV-1a")
    mentions(join(crc32, custom), "rows were partitioned by CRC32")
  end)

  it("does so for a batch too", function()
    local task = [[return {
      init = function(self, context) self.rows = context.task:table "rows" end,
      put = function(self, batch, collector)
        for _, envelope in ipairs(batch) do collector:send("out", nil, self.rows:get(envelope.key) or "miss") end
      end,
    }]]
    assert.are.same(RIGHT, join(crc32, crc32, { task = task }))
    mentions(join(crc32, murmur2, { task = task }), "rows were partitioned by CRC32", "'orders' seemingly by murmur2")
  end)

  it("says when the two sides spell their keys differently", function()
    local spaced, tight, padded = '{"shop":%d, "item":2}', '{"item":2,"shop":%d}', '{ "shop":%d,"item":2 }'
    assert.are.same(RIGHT, join(murmur2, murmur2, { key = "json", row_form = spaced, order_form = spaced }))
    for _, forms in ipairs { { spaced, tight }, { tight, spaced }, { spaced, padded } } do
      mentions(join(murmur2, murmur2, { key = "json", row_form = forms[1], order_form = forms[2] }),
        "spelt differently from those of the messages of 'orders'", "global = true")
    end
  end)

  it("is not refused when every task reads all of its one file", function()
    finally(command.clean_up)
    local rows, orders = {}, {}
    for i = 1, 80 do
      rows[#rows + 1] = i <= 40 and ('{"key":"customer-%d","value":1}\n'):format(i) or nil
      orders[i] = ('"customer-%d"\n'):format(i)
    end
    local folder = command.folder { rows = table.concat(rows), a = table.concat(orders), b = "",
      ["job.lua"] = [[return require("neap").application { name = "spec", streams = "build",
        inputs = { orders = {} }, tables = { rows = { topic = "rows" } }, outputs = { out = {} } }]],
      ["build.lua"] = [[return function(graph)
        graph:input("orders"):partition_by("by-customer", function(customer) return customer end)
          :join_table("rows", function(_, row) return row end):send_to "out"
      end]] }
    local result = command.run { "run", folder, "--input", "orders=" .. folder .. "/a",
      "--input", "orders=" .. folder .. "/b", "--input", "rows=" .. folder .. "/rows" }
    assert.are.equal(0, result.status, result.stderr)
    assert.are.equal(40, #command.lines(result.stdout))
  end)

  it("says when the input that looks it up has another number of partitions", function()
    mentions(join(murmur2, murmur2, { partitions = { rows = 4, wide = 4, orders = 3 } }),
      "table 'rows': it has 4 partitions, and 'orders' has 3", "global = true")
  end)

  it("says when another task has the row of a key that is not the message's", function()
    local job = start(nil, 4)
    write(job, "rows", murmur2, nil, 40)
    for partition = 0, 3 do job:send("orders", "order", "nobody", { partition = partition }) end
    assert.are.same({ "miss", "miss", "miss", "miss" }, script.sent(job))
    mentions(script.failure(function()
      for partition = 0, 1 do job:send("orders", "order", "customer-1", { partition = partition }) end
    end), "not the key by which the message was partitioned", "partition_by")
  end)
end)
