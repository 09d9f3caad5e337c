"""A mock of GitHub's REST and GraphQL APIs, to run the real `gh` offline.

    python3 -m mock_github GIT_DIRECTORY

It prints its port, and exits when its standard input is closed. `gh` reaches it with
`GH_HOST=github.localhost` and `http_proxy=http://127.0.0.1:PORT`. A token is its user's login, and
`state.PERMISSIONS` lists the users. The refs of `acme/app` are those in the bare repository
GIT_DIRECTORY, and those of its forks are in `owner.git` and `outsider.git` beside it. A push takes
effect on pull requests with the next request.

To add an endpoint, decorate a function with `routing.route`, in a module that `__main__` imports.
"""
