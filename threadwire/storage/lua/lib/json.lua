-- Replies are JSON. Users' JSON is spliced in as text, because cjson would alter its numbers and empty arrays.

-- Lua copies and hashes every string that it makes, and `table.concat` makes several. This copies a long part once.
local function join(parts)
  local longest = 1
  for i = 2, #parts do
    if #parts[i] > #parts[longest] then longest = i end
  end
  return table.concat(parts, '', 1, longest - 1) .. parts[longest] .. table.concat(parts, '', longest + 1)
end

-- `plain` must not be empty.
local function json_object(plain, spliced)
  local parts = {string.sub(cjson.encode(plain), 1, -2)}
  for name, json in pairs(spliced) do
    if json then parts[#parts + 1], parts[#parts + 2] = ',"' .. name .. '":', json end
  end
  parts[#parts + 1] = '}'
  return join(parts)
end

local function json_array(items)
  return '[' .. table.concat(items, ',') .. ']'
end

local function with_field(object, name, number)
  return '{"' .. name .. '":' .. number .. ',' .. string.sub(object, 2)
end

local function words(text)
  local found = {}
  for word in string.gmatch(text or '', '%S+') do found[#found + 1] = word end
  return found
end
