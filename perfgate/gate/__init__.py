"""The commands themselves: they put trees, measurement and judgement together into a result."""
