#!/bin/sh
# Runs a review in a clean checkout, and keeps one pull request up to date with it.
#
#   review.sh plan --prometheus URL --edit deploy/
#
# The arguments are foresail's. REVIEW_BRANCH names the branch: give each team its own.
set -eu

branch=${REVIEW_BRANCH:-foresail/review}
base=$(git symbolic-ref --short HEAD)
job=foresail@example.invalid

if [ -n "$(git status --porcelain)" ]; then
    echo "The checkout has changes of its own, which would end up in the pull request." >&2
    exit 2
fi

open=$(gh pr list --head "$branch" --base "$base" --state open --json number --jq '.[].number')
seen=$(git ls-remote origin "refs/heads/$branch")
seen=${seen%%[[:space:]]*}
if [ -n "$open" ] && [ -n "$seen" ]; then
    git fetch --quiet origin "refs/heads/$branch"
    if [ "$(git log -1 --format=%ce FETCH_HEAD)" != "$job" ]; then
        echo "Someone has added to $branch, so it is left as it is. Merge or close pull request $open."
        exit 0
    fi
fi

summary=$(mktemp)
trap 'rm -f "$summary"' EXIT
foresail "$@" --summary "$summary"

if [ -z "$(git status --porcelain)" ]; then
    # Last week's advice is no longer supported, and must not be merged later.
    if [ -n "$open" ]; then
        gh pr close "$open" --comment "The latest review has nothing to change."
    fi
    exit 0
fi

title=$(sed -n '1s/^## //p' "$summary")
git switch --quiet --force-create "$branch"
git add --all
GIT_AUTHOR_NAME=foresail GIT_AUTHOR_EMAIL=$job GIT_COMMITTER_NAME=foresail GIT_COMMITTER_EMAIL=$job \
    git commit --quiet --message "$title"
git switch --quiet "$base"
git push --quiet --force-with-lease="$branch:$seen" origin "$branch"

if [ -n "$open" ]; then
    gh pr edit "$open" --title "$title" --body-file "$summary"
else
    gh pr create --base "$base" --head "$branch" --title "$title" --body-file "$summary"
fi
