"""The stages of a run. stages.py calls them in this order:

models.py     reads and checks the code of each model that the experiment asks for
prepare.py    reads the data
plan.py       decides which models need training
train.py      trains one
evaluate.py   translates the test sets with one, and runs the studies
results.py    scores them all
publish.py    writes the results and the report
"""
