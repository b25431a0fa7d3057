# Adapts the pages for Doxygen 1.9.4. It follows no link to a heading, and it publishes no example or test.
s/\.md#[a-z0-9-]+\)/.md)/g
s/\[([^]]+)\]\(\.\.\/([^)]+)\)/\1 (`\2`)/g

# It prints the backticks in a link's text, and misses bold text that starts with one.
:link
s/(\[[^][`]*)`([^][]*\]\([^)]*\.md\))/\1\2/
t link
s/\*\*(`[^*]+)\*\*/<b>\1<\/b>/g
