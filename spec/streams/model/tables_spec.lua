local check = require "spec.streams.model.check"
local input = require "spec.streams.model.input"

local fill, pick, random = check.fill, input.pick, math.random

local A_AND_B = { "a", "b" }

-- A table's changes, with a place to stall.
local CHANGES = "local function changes(rows, output) show(rows:to_stream(), output) end\n"

local JOINER = [[function(left, right, key)
  if left and right and (left.n + right.n) % 7 == 0 then return step(nil) end
  return step { id = both(left, right) .. " of " .. key, n = (right or left).n }
end]]

-- A number for some rows, its text for others, and for a few nothing or null.
local FOREIGN_KEY = [[{ key = function(row)
  if row.n < 2 then return row.n == 1 and neap.json.null or nil end
  return step(#tostring(row.id) % 2 == 0 and row.n % 6 < 4 and row.n % 6 or key_of(row.n % 6))
end }]]

local GROUPS = {
  ':group_by("g", function(row) return step(row.n > 0 and row.n % 4 or nil) end):count()',
  [[:group_by("g", function(row) return row.n > 0 and "g" .. row.n % 3 or nil end):aggregate(zero,
    function(sum, row) return step(sum + row.n) end,
    function(sum, row) return step(sum == row.n and neap.TOMBSTONE or sum - row.n) end)]],
}

local function of_tables(graph, changes)
  local case = { graph = CHANGES .. graph, streams = A_AND_B, refuses_null_keys = true, deletes = 4,
    compare = "in order" }
  for name, value in pairs(changes or {}) do case[name] = value end
  return case
end

-- Only the table that the changes add up to is compared, since they depend on timing.
local function of_backlogs(graph, keys)
  return of_tables(graph, { keys = keys, backlogs = true, keeps_order = true, compare = "as a table" })
end

describe("against a brute-force model,", function()
  for name, fold in pairs {
    aggregate = [[aggregate("t", function() return "" end, function(ids, v, key, meta)
      return step(v.n == 0 and neap.TOMBSTONE or ("%s %d/%s/%d"):format(ids:sub(-40), v.id, key, meta.timestamp))
    end)]],
    count = 'count "t"',
    reduce = [[reduce("t", function(so_far, v)
      return step(v.n == 0 and neap.TOMBSTONE or { id = both(so_far, v) })
    end)]],
    top = 'top("t", $n, function(v) return step($score) end, { ties = $ties })',
  } do
    it(name .. " agrees", function()
      local own = { count = {}, top = { "ties that are kept", "ties that are cut off", "values pushed out",
        "values that are not good enough" } }
      local features = { "tombstones", "null keys", "null keys that are bad records",
        table.unpack(own[name] or { "rows that a fold deletes" }) }
      check.agrees(check.ALL, features, function(shape)
        local score = pick { "v.n", "(v.n - 5) / 2", '("ab"):rep(v.n % 3) .. v.n % 2', "{ v.n % 2, tostring(v.n % 3) }",
          'neap.decimal((v.n * 3 - 12) .. ".5")' }
        return { graph = CHANGES .. ("changes(a:%s)"):format(fill(fold, { n = random(5), score = score,
          ties = tostring(random(2) == 1) })),
          refuses_null_keys = shape.partitions > 1 and not shape.a, compare = "in order" }
      end)
    end)
  end

  it("to_table, and a table's map and filter, agree", function()
    local features = { "rows replaced by older ones", "deleted results", "deletes of no row",
      "null keys that are bad records" }
    check.agrees(check.ALL, features, function()
      local map = ":map(function(row, key) return step(row.n > 1 and { id = row.id .. key, n = row.n - 1 } or nil) end)"
      local filter = ":filter(function(row) return step(row.n % 3 > 0) end)"
      return of_tables(('local rows = a:to_table "t"\nrows:send_to "other"\nchanges(rows%s)')
        :format(pick { map, filter, map .. filter, filter .. map }), { streams = { "a" } })
    end)
  end)

  for _, kind in ipairs { "join", "left_join", "outer_join" } do
    local graph = ('changes(a:to_table "l":%s("j", b:to_table "r", %s))'):format(kind, JOINER)

    it(kind .. " of tables agrees", function()
      local features = { "deleted results", "deletes of no row", kind ~= "join" and "rows with no partner" or nil }
      check.agrees(check.ALL, features,
        function() return random(3) == 1 and of_backlogs(graph, 12) or of_tables(graph) end)
    end)
  end

  local FOREIGN = { "foreign keys changed", "changes of a row that is referred to", "deleted results",
    "deletes of a row that is referred to" }

  local function by_foreign_key(kind)
    return ('a:to_table "l":%s("j", b:to_table "r", %s, %s)'):format(kind, JOINER, FOREIGN_KEY)
  end

  for _, kind in ipairs { "join", "left_join" } do
    it(kind .. " by a foreign key agrees, with changes and deletes in mid-flight", function()
      check.agrees(check.ALL, FOREIGN, function()
        return of_backlogs(("changes(%s)"):format(by_foreign_key(kind)), { a = pick { 3, 8, 20 }, b = 5 })
      end)
    end)
  end

  it("a foreign key into the same table agrees", function()
    check.agrees(check.ALL, FOREIGN, function()
      local case = of_backlogs(('local rows = a:to_table "t"\nchanges(rows:%s("j", rows, %s, %s))')
        :format(pick { "join", "left_join" }, JOINER, FOREIGN_KEY), 8)
      case.streams = { "a" }
      return case
    end)
  end)

  it("group_by agrees", function()
    local features = { "rows in no group", "rows that change groups", "rows that stay in their group",
      "emptied groups" }
    check.agrees(check.ALL, features, function(shape)
      local graph = ('changes(a:to_table "t"%s%s)')
        :format(pick { "", ":filter(function(row) return row.id % 5 > 0 end)" }, pick(GROUPS))
      -- One sender's changes reach a group in order. Those of a burst that partition_by has spread need not.
      local case = shape.a and shape.partitions > 1 and of_backlogs(graph, 6) or of_tables(graph, { keys = 6 })
      case.streams = { "a" }
      return case
    end)
  end)

  -- Whether an empty group ever had a row depends on timing.
  local NOT_EMPTY = ":filter(function(total) return total > 0 end)"

  it("a foreign-key join and then group_by agree", function()
    check.agrees(check.ALL, { "emptied groups", table.unpack(FOREIGN) }, function()
      local joined = by_foreign_key(pick { "join", "left_join" })
      return of_backlogs(("changes(%s%s%s)"):format(joined, pick(GROUPS), NOT_EMPTY), { a = 10, b = 5 })
    end)
  end)

  it("tables of tables of tables agree", function()
    check.agrees(check.ALL, FOREIGN, function()
      local function join() return pick { "join", "left_join" } end
      return of_backlogs(fill([[
        local l, r = a:to_table "l", b:to_table "r"
        local counts = b:count "c":map(function(n) return { id = n, n = n % 10 } end)
        local first = l:$first("first", r:$plain("plain", counts, $joiner), $joiner, $key)
        local sizes = l$groups$not_empty:map(function(n) return { id = n, n = n % 10 } end)
        changes(first:filter(function(row) return row.n ~= 8 end):$second("second", sizes, $joiner, $key))]], {
        first = join(), second = join(), plain = pick { "join", "outer_join" }, joiner = JOINER, key = FOREIGN_KEY,
        groups = GROUPS[1], not_empty = NOT_EMPTY,
      }), { a = 10, b = 5 })
    end)
  end)

  it("joins and groups that are added to tables with rows agree", function()
    check.agrees(check.ALL, { "crashes amid a new graph's first work" }, function(_, seed)
      local added = { ('a:to_table "l":outer_join("j", b:to_table "r", %s)'):format(JOINER), by_foreign_key "left_join",
        by_foreign_key "join" .. GROUPS[2], 'a:to_table "l"' .. GROUPS[1] .. NOT_EMPTY }
      local case = of_backlogs(('changes(%s)'):format(added[seed % #added + 1]), { a = 30, b = 5 })
      if not case.graph:find "b:to_table" then case.streams = { "a" } end
      case.former_graph = 'a:to_table "l"' .. (case.streams[2] and '; b:to_table "r"' or "")
      return case
    end)
  end)

  it("more rows that refer to one than change in a step agree", function()
    check.agrees_when_hot(function()
      local function hot(n) return check.burst("b", 1, function() return "7", 2000, n end, true) end
      local case = of_tables(('changes(a:to_table "l":%s("j", b:to_table "r",\n'
        .. '  function(left, right) return left.id .. " " .. (right and right.n or "-") end,\n'
        .. "  { key = function(row) return row.n end }))"):format(pick { "join", "left_join" }))
      case.compare = "as a table"
      case.bursts = { check.burst("a", 1600, function(i) return "k" .. i, 1000, 7 end), hot(1), hot(pick { 2, false }) }
      return case
    end)
  end)
end)
