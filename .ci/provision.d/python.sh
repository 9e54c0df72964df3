# The oldest Python that the project supports, and the newest. .ci/run tests on both.
for version in 3.10 3.15; do conda_forge "python-$version" "python=$version" pip; done
