"""One pipeline (collect, plan, measure, judge), and a thin module for each command."""
