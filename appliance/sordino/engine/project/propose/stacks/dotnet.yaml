title: .NET
family: dotnet
rank: 40
markers: ["*.sln", "*.slnx", "*.csproj", "*.fsproj", "*.vbproj"]
place: anywhere
# The older format of project needs Visual Studio. A solution may also be one of C++.
when: {file: ["**/*.csproj", "**/*.fsproj", "**/*.vbproj"], text: &of_the_sdk '<Project\s[^>]{0,500}\bSdk='}
covers: {file: ["*.sln", "*.slnx"]}

variables:
  target:
    - when: {file: ["*.sln", "*.slnx"]}
    - when: {file: ["*.csproj", "*.fsproj", "*.vbproj"], text: *of_the_sdk}
  locked: [{when: {file: ["**/packages.lock.json"]}, value: " --locked-mode"}]
  bin: [{when: {file: ["*.csproj", "*.fsproj", "*.vbproj"]}, value: bin}]
  obj: [{when: {file: ["*.csproj", "*.fsproj", "*.vbproj"]}, value: obj}]

setup:
  - when: {file: ["**/*.csproj", "**/*.fsproj", "**/*.vbproj", "**/*.props"], text: "<PackageReference"}
    run: "dotnet restore %{target}%{locked} --disable-build-servers"
    inputs: ["**/*.csproj", "**/*.fsproj", "**/Directory.Packages.props"]
    outputs: ["~/.nuget/packages"]

gates:
  - name: tests
    when: &has_tests
      file: ["**/*.csproj", "**/*.fsproj", "**/*.vbproj", "**/Directory.Build.props"]
      text: 'Microsoft\.NET\.Test\.Sdk|MSTest\.Sdk|"xunit\.v3"|"TUnit"|"MSTest"'
    run: "dotnet test %{target} --disable-build-servers"
    caches: ["%{bin}", "%{obj}"]
    needs: {program: dotnet}
    lacking: dotnet is not on PATH.
  - name: build
    when: {unless: *has_tests}
    run: "dotnet build %{target} --disable-build-servers"
    caches: ["%{bin}", "%{obj}"]
    needs: {program: dotnet}
    lacking: dotnet is not on PATH.
