local command = require "spec.support.command"
local fixture = require "spec.files.fixture"
local json = require("neap").json

local expect, lines = fixture.expect, fixture.lines

after_each(command.clean_up)

local KCAT = "--input-format kcat --output-format values "
local PLACES = 'collector:send("out", nil, envelope.partition .. "@" .. envelope.offset .. "=" .. envelope.raw_value)'
local TEXT = { serdes = 'value = "string"' }

local function line(partition, offset, key, payload, time)
  return ('{"topic":"t","partition":%d,"offset":%d,"tstype":"create","ts":%d,"broker":1,"key":%s,"payload":%s}'):format(
    partition, offset, time or 1700000000000, key and json.encode(key) or "null", json.encode(tostring(payload)))
end

local function sorted_lines(text)
  local list = command.lines(text)
  table.sort(list)
  return list
end

local function graph_job(body, fields)
  local source = 'local neap = require "neap"; return function(graph) ' .. body .. " end"
  local files = { ["graph.lua"] = source }
  return fixture.job("", { fields = 'task = nil, streams = "graph", ' .. (fields or ""), files = files })
end

local COUNT = [[:window("counts", neap.tumbling(10000))
  :aggregate(function() return 0 end, function(count) return count + 1 end)
  :map(function(pane) return pane.value end):send_to "out"]]

local function total(text)
  local sum = 0
  for _, count in ipairs(command.lines(text)) do sum = sum + tonumber(count) end
  return sum
end

-- Four partitions of `each` records a second apart, which take turns in runs of `run` lines.
local function timed_dump(each, run)
  local list = {}
  for from = 0, each - 1, run do
    for partition = 3, 0, -1 do
      for n = from, math.min(from + run, each) - 1 do
        list[#list + 1] = line(partition, partition * 1000000 + 2 * n, "k" .. partition, n, 1700000000000 + n * 1000)
      end
    end
  end
  return lines(list)
end

-- Where Java's producer puts each key among 4 partitions, and among 3.
local KEYS = {
  { "a", 0, 1 }, { "b", 0, 2 }, { "c", 2, 1 }, { "d", 1, 2 }, { "e", 2, 2 }, { "f", 3, 0 },
  { "g", 3, 0 }, { "h", 1, 1 }, { "i", 2, 2 }, { "j", 2, 2 }, { "k", 0, 2 }, { "l", 0, 1 },
  { "m", 0, 2 }, { "n", 1, 0 }, { "o", 3, 2 }, { "p", 2, 2 }, { "q", 3, 0 }, { "r", 1, 0 },
  { "s", 3, 2 }, { "t", 1, 1 }, { "u", 3, 0 }, { "v", 1, 2 }, { "w", 2, 0 }, { "x", 2, 1 },
}

-- The keys that `wanted` partitions get among `count`, each with its name for a value.
local function keyed_dump(count, wanted)
  local list = {}
  for offset, entry in ipairs(KEYS) do
    local key, partition = entry[1], entry[count == 4 and 2 or 3]
    if partition < (wanted or count) then list[#list + 1] = line(partition, offset, key, json.encode(key)) end
  end
  return lines(list)
end

describe("a kcat dump of several partitions", function()
  for name, run in pairs { ["one after another"] = 100, ["in runs"] = 30, ["line by line"] = 1 } do
    it("is windowed as its topic was, with the partitions " .. name, function()
      local folder = graph_job('graph:input("events")' .. COUNT)
      local counts = expect(fixture.read(folder, timed_dump(100, run), KCAT), 0)
      assert.are.equal(("10\n"):rep(40), counts)

      local piped = command.shell('cat in.jsonl | "$NEAP" run . --input events=- ' .. KCAT, { cwd = folder })
      assert.are.equal(counts, expect(piped, 0))
    end)
  end

  it("is counted whole after partition_by", function()
    local folder = graph_job('graph:input("events"):partition_by("all", function() return "all" end)' .. COUNT)
    assert.are.equal(("40\n"):rep(10), expect(fixture.read(folder, timed_dump(100, 100), KCAT), 0))
  end)

  it("gives each record its partition and offset, in order, however its lines are written", function()
    local dump = lines {
      line(2, 70, nil, "a"), line(0, 5, nil, "b"), "",
      '{"payload": "c", "offset": 75, "partition": 2}',
      '{"payload":"d"}',
      line(0, 5, nil, "e"), line(0, 9, nil, "f"),
    }
    assert.are.equal(lines { "0@5=b", "0@6=e", "0@9=f", "2@70=a", "2@75=c", "2@76=d" },
      expect(fixture.read(fixture.job(PLACES, TEXT), dump, KCAT), 0))
  end)

  it("has made-up times where kcat had none", function()
    local dump = lines {
      '{"partition":0,"tstype":"unknown","ts":0,"payload":"1"}',
      '{"partition":1,"tstype":"create","ts":-1,"payload":"2"}',
    }
    assert.are.equal(lines { '{"stream":"out","value":1}', '{"stream":"out","value":2}' },
      expect(fixture.read(fixture.job(fixture.FORWARD), dump, "--input-format kcat"), 0))
  end)

  for name, case in pairs {
    ["in its partition"] = { '{"partition":-2,"payload":"c"}', 'in.jsonl:3: "partition" must be' },
    ["after its partition"] = { line(0, 1, nil, "c"):sub(1, -3), "in.jsonl:3: invalid JSON" },
  } do
    it(("names a line with a fault %s, and loses nothing once that is mended"):format(name), function()
      local folder, flags = fixture.job(PLACES, TEXT), KCAT .. "--state-dir state --output out=out"
      local function dump(third)
        return lines { line(0, 0, nil, "a"), line(1, 0, nil, "b"), third, line(0, 2, nil, "d") }
      end
      expect(fixture.read(folder, dump(case[1]), flags), 1, case[2])
      expect(fixture.read(folder, dump(line(0, 1, nil, "c")), flags), 0)
      assert.are.same({ "0@0=a", "0@1=c", "0@2=d", "1@0=b" }, sorted_lines(command.read(folder .. "/out")))
    end)
  end

  it("is one partition for each file where --input is repeated", function()
    local files = { a = lines { line(5, 70, nil, "a") }, b = lines { line(1, 9, nil, "b"), line(2, 9, nil, "c") } }
    local folder = fixture.job(PLACES, { serdes = TEXT.serdes, files = files })
    local result = fixture.run(folder, KCAT .. "--input events=a --input events=b")
    assert.are.equal(lines { "0@0=a", "1@0=b", "1@1=c" }, expect(result, 0, "b holds several partitions"))
  end)

  it("is refused if it has more partitions than --partitions says", function()
    local folder = fixture.job(PLACES)
    expect(fixture.read(folder, timed_dump(1, 1), KCAT .. "--partitions 3"), 1, "partition 3", "raise --partitions")
    expect(fixture.read(folder, "", "--partitions 3"), 2, "--partitions needs --input-format kcat")
  end)
end)

describe("dumps that a job reads together", function()
  local LOOK_UP = [[
    local rows, count = self.context.task:table "rows", 0
    for _ in rows:all() do count = count + 1 end
    collector:send("out", nil, { row = rows:get(envelope.key) or false, tasks_rows = count })]]

  local function count_lines(text) return #command.lines(text) end

  -- How many messages found their rows, and the most rows that a task had.
  local function look_up(events, rows)
    local folder = fixture.job(LOOK_UP, { fields = "tables = { rows = {} }", files = { rows = rows } })
    local hits, most = 0, 0
    for _, seen in ipairs(command.records(expect(fixture.read(folder, events, KCAT .. "--input rows=rows"), 0))) do
      hits, most = hits + (seen.row and 1 or 0), math.max(most, seen.tasks_rows)
    end
    return hits, most
  end

  it("give each task its own partition of a table, though one dump lacks the last", function()
    local short = keyed_dump(4, 3)
    for _, dumps in ipairs { { keyed_dump(4), short }, { short, keyed_dump(4) } } do
      local hits, most = look_up(dumps[1], dumps[2])
      assert.are.equal(count_lines(short), hits)
      assert.is_true(most < #KEYS / 2)
    end
  end)

  it("miss no row of a table whose topic had another count", function()
    assert.are.equal(#KEYS, (look_up(keyed_dump(4), keyed_dump(3))))
    assert.are.equal(#KEYS, (look_up(keyed_dump(3), keyed_dump(4))))
  end)

  it("meet a table's rows after partition_by, though no dump has the last partition", function()
    local rows = keyed_dump(4, 3)
    local folder = graph_job([[graph:input("events"):partition_by("by-name", function(name) return name end)
      :join_table("rows", function(_, row) return row end):send_to "out"]], "tables = { rows = {} }")
    command.write(folder .. "/rows", rows)
    local events = rows:gsub('"key":"%w+"', '"key":null'):gsub('"partition":%d', '"partition":0')
    for _, flags in ipairs { "", "--partitions 4" } do
      local joined = expect(fixture.read(folder, events, KCAT .. "--input rows=rows " .. flags), 0)
      assert.are.equal(count_lines(rows), count_lines(joined))
    end
  end)

  describe("into one window", function()
    local function merge(other)
      local folder = graph_job('graph:input("events"):merge(graph:input "other")' .. COUNT,
        "inputs = { events = {}, other = {} }")
      command.write(folder .. "/other", other)
      return fixture.read(folder, keyed_dump(4), KCAT .. "--input other=other")
    end

    it("line up, though one lacks the last partition", function()
      local counts = expect(merge(keyed_dump(4, 3)), 0)
      assert.are.equal(#KEYS, count_lines(counts))
      assert.are.equal(#KEYS + count_lines(keyed_dump(4, 3)), total(counts))
    end)

    it("are refused if their keys show that the topics had different counts", function()
      assert.are.equal("", expect(merge(keyed_dump(3)), 1, "partition"))
    end)
  end)
end)

describe("a run that resumes over a dump", function()
  local FLAGS = KCAT .. "--state-dir state --output out=out "
  local TOTALS = [[
    local totals = self.context.task:store "totals"
    totals:put("n", (totals:get "n" or 0) + 1)
    collector:send("out", nil, ("%d@%d=%d"):format(envelope.partition, envelope.offset, totals:get "n"))]]
  local FIRST = { line(0, 3, "a", 1), line(1, 7, "b", 1) }

  local function begin(flags)
    local folder = fixture.job(TOTALS, { serdes = TEXT.serdes, fields = fixture.STORES })
    expect(fixture.read(folder, lines(FIRST), FLAGS .. (flags or "")), 0)
    return folder
  end

  it("goes on in a later dump of the topic, in another order", function()
    local folder = begin "--partitions 3"
    local moved = FIRST[1]:gsub('"broker":1', '"broker":2')
    local later = lines { line(2, 4, "c", 1), FIRST[2], line(1, 9, "b", 2), moved }
    expect(fixture.read(folder, later, FLAGS), 0)
    assert.are.same({ "0@3=1", "1@7=1", "1@9=2", "2@4=1" }, sorted_lines(command.read(folder .. "/out")))
  end)

  for name, case in pairs {
    ["another record"] = { { FIRST[1], line(1, 7, "b", 2) }, "has another record at offset 7 of partition 1" },
    ["a partition missing"] = { { FIRST[1] }, "has no record at offset 7 of partition 1" },
    ["more partitions"] = { { FIRST[1], FIRST[2], line(2, 0, "c", 1) }, "built from 2 partitions of 'events'" },
  } do
    it("refuses a dump with " .. name .. ", and keeps its output", function()
      local folder = begin()
      expect(fixture.read(folder, lines(case[1]), FLAGS), 1, case[2], "another --state-dir")
      assert.are.equal("0@3=1\n1@7=1\n", command.read(folder .. "/out"))
    end)
  end

  it("refuses a file for each partition in its place", function()
    expect(fixture.read(begin(), lines(FIRST), FLAGS .. "--input events=in.jsonl"), 2, "from one dump")
  end)

  for name, source in pairs {
    file = '"$NEAP" run . --input events=in.jsonl ',
    pipe = 'cat in.jsonl | "$NEAP" run . --input events=- ',
  } do
    it(("from a %s writes an unbroken run's bytes, after kills"):format(name), function()
      local folder = graph_job([[
        graph:input("events")
          :map(function(n)
            _G.seen = (_G.seen or 0) + 1
            if _G.seen == tonumber(os.getenv "LIMIT") then os.execute "kill -9 $PPID" end
            return n
          end)
          :partition_by("by-rest", function(n) return "r" .. n % 7 end)]] .. COUNT)
      local clean = expect(fixture.read(folder, timed_dump(3000, 700), KCAT), 0)
      assert.are.equal(12000, total(clean))

      local run = source .. FLAGS .. "--set task.commit.ms=1"
      for _ = 1, 5 do expect(command.shell(run, { cwd = folder, env = { LIMIT = 2000 } }), 128 + 9) end
      expect(command.shell(run, { cwd = folder, env = { LIMIT = 12000 } }), 0) -- So it cannot have started over.
      assert.are.equal(clean, command.read(folder .. "/out"))
    end)
  end
end)

describe("a dump that is followed", function()
  local FLAGS = KCAT .. "--until never --set task.commit.ms=1 "

  local function wait_for(process, expected)
    process:wait_until(function() return #command.lines(process:stdout()) >= #expected end)
    assert.are.same(expected, sorted_lines(process:stdout()))
  end

  it("is read from a pipe as it comes, into the partitions that were stated", function()
    local folder = fixture.job(PLACES, TEXT)
    local process = fixture.spawn(folder, FLAGS .. "--input events=- --partitions 3", { stdin = true })
    local expected = {}
    for round = 10, 30 do
      for _, partition in ipairs { round % 3, 2 } do
        local offset, payload = 2 * round + #expected % 2, ("x"):rep(9000)
        process:write(line(partition, offset, nil, payload) .. "\n")
        expected[#expected + 1] = ("%d@%d=%s"):format(partition, offset, payload)
      end
      table.sort(expected)
      wait_for(process, expected)
    end
    expect(process:stop(), 0)
  end)

  it("is read from a file as it grows, and stops at a partition that the run lacks", function()
    local folder = fixture.job(PLACES, { serdes = TEXT.serdes, files = { dump = lines { line(1, 0, nil, "a") } } })
    local process = fixture.spawn(folder, FLAGS .. "--input events=dump")
    wait_for(process, { "1@0=a" })
    command.append(folder .. "/dump", lines { line(0, 4, nil, "b"), line(1, 1, nil, "c") })
    wait_for(process, { "0@4=b", "1@0=a", "1@1=c" })
    command.append(folder .. "/dump", lines { line(2, 0, nil, "d") })
    expect(process:wait(), 1, "dump has a record of partition 2", "--partitions N")
  end)
end)
