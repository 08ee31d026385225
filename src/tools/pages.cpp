#include "tools/pages.h"

#include "base/error.h"
#include "base/text.h"
#include "tools/calls/report_parts.h"

namespace supple::tools {
namespace {

/// JSON that cannot end the element that holds it. Only its strings can have this character.
std::string inert(std::string_view json) {
  std::string text;
  for (const char letter : json) text += letter == '<' ? "\\u003c" : std::string_view(&letter, 1);
  return text;
}

}  // namespace

std::string page(std::string_view kind, const std::string& subject, std::string_view json) {
  const std::string_view script = page_part(std::string(kind) + ".js");
  SUPPLE_CHECK(!script.empty(), "there is no such page");
  const Json heading = {{"kind", kind}, {"subject", subject}, {"version", SUPPLE_VERSION}};
  return fmt::format(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>supple {}</title>
<style>
{}</style>
<body>
<noscript>This page is drawn by a script of its own.</noscript>
<script type="application/json" id="heading">{}</script>
<script type="application/json" id="report">{}</script>
<script>
{}{}{}{}</script>
</html>
)",
                     kind, page_part("style.css"), inert(render(heading, Format::Json, nullptr)), inert(json),
                     page_part("parts.js"), page_part("charts.js"),
                     kind == "explain" ? page_part("graph.js") : "", script);
}

}  // namespace supple::tools
