#!/bin/sh
# Add the application folder that holds this script to the user's desktop menu.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
menu="${XDG_DATA_HOME:-$HOME/.local/share}/applications"
mkdir -p "$menu"
{
    grep -v -e '^Exec=' -e '^Icon=' "$here/retinalign.desktop"
    printf 'Exec="%s/retinalign" %%F\nIcon=%s/retinalign.png\n' "$here" "$here"
} >"$menu/retinalign.desktop"
echo "Added $menu/retinalign.desktop"
