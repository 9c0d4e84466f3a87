# frozen_string_literal: true

cpus = Integer(ENV.fetch("QUICLAB_CPUS", "2"))
memory_mb = Integer(ENV.fetch("QUICLAB_MEMORY_MB", "4096"))

# setup.sh runs in place, because it reads the checkout around it. Git keeps line ends as they
# are (.gitattributes), but a Windows editor or unzipper may not have.
provisioning = <<~'SHELL'
  set -e
  cd /vagrant
  grep -lr "$(printf '\r')" setup.sh quiclab/components cli/completion.bash --exclude='*.pyc' |
    xargs -r sed -i 's/\r$//'
  bash setup.sh all
SHELL

Vagrant.configure("2") do |config|
  config.vm.box = "debian/bookworm64"
  config.vm.hostname = "quiclab"

  config.vm.provider "virtualbox" do |machine, override|
    machine.cpus = cpus
    machine.memory = memory_mb
    override.vm.synced_folder ".", "/vagrant", type: "virtualbox"
  end

  config.vm.provider "libvirt" do |machine, override|
    machine.cpus = cpus
    machine.memory = memory_mb
    override.vm.synced_folder ".", "/vagrant", type: "nfs", nfs_version: 4, nfs_udp: false
  end

  config.vm.provision "shell", inline: provisioning.delete("\r")
  config.ssh.extra_args = ["-t", "cd /vagrant; exec bash --login"] if ARGV == ["ssh"]
end
