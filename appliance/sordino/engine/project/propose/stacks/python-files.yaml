# Python with no manifest. It counts only where no other language has one, so that a stray script proposes nothing.
title: Python
family: python
rank: 15
markers: ["**/*.py"]
place: root
extends: pip
when:
  unless:
    file: [package.json, pom.xml, "*.gradle*", "*.sln", "*.csproj", CMakeLists.txt, Cargo.toml, go.mod, meson.build,
      "*.c", "*.cpp", "src/*.c", "src/*.cpp"]
