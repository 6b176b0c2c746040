local command = require "spec.support.command"

-- Gives the exit status, and what the check says of each query.
local function check(arguments)
  local result = command.run({ "--files", "--seed", 1, "--events", 10000, arguments },
    { program = "scripts/dev/nexmark", env = { NEAP = command.neap }, timeout_ms = 500000 })
  local reports, query = {}, nil
  for _, line in ipairs(command.lines(result.stdout)) do
    query = line:match "^q%d+" or line:find "^ " and query
    if query then reports[query] = (reports[query] or "") .. line .. "\n" end
  end
  assert(next(reports), result.stderr)
  return result.status, reports
end

describe("Nexmark on 4 partitions", function()
  local status, reports
  setup(function() status, reports = check {} end)
  teardown(command.clean_up)

  for number = 0, 22 do
    it(("gives the rows of SQL for q%d"):format(number), function()
      assert.matches("^q%d+ +equal +[1-9]%d* rows", reports["q" .. number])
    end)
  end

  it("ends its check with status 0", function() assert.are.equal(0, status) end)
end)

describe("the check of Nexmark", function()
  local status, reports

  setup(function()
    local job = command.folder()
    assert.are.equal(0, command.run({ "-r", "spec/nexmark/.", job }, { program = "cp" }).status)
    local function spoil(query, right, wrong)
      local path = ("%s/%s.lua"):format(job, query)
      local source, count = command.read(path):gsub(right:gsub("%p", "%%%0"), wrong)
      assert.are.equal(1, count, path)
      command.write(path, source)
      return query
    end
    status, reports = check { "--job", job,
      spoil("q0", "bid.channel, bid.url = nil, nil", "bid.url = nil"),
      spoil("q2", "price = bid.price", "price = tostring(bid.price)"),
      spoil("q7", "nexmark.GRACE_MS", "0"),
      spoil("q18", ">=", ">"),
      spoil("q22", ':send_to "results"', ':flat_map(function(bid) return { bid, bid } end):send_to "results"'),
    }
  end)
  teardown(command.clean_up)

  it("fails for a field too many", function() assert.matches("SQL has 0 and Neap 1 of: .*%(6 fields%)", reports.q0) end)
  it("fails for a number as text", function() assert.matches('price="%d+"', reports.q2) end)
  it("fails for a late message", function() assert.matches("messages were late", reports.q7) end)
  it("fails for a tie that is broken the other way", function() assert.matches("rows are missing", reports.q18) end)
  it("fails for repeated rows", function() assert.matches(" 0 rows are missing, and 9200 are not", reports.q22) end)
  it("then ends with status 1", function() assert.are.equal(1, status) end)
end)
