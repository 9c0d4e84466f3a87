# frozen_string_literal: true

cpus = Integer(ENV.fetch("QUICLAB_CPUS", "2"))
memory_mb = Integer(ENV.fetch("QUICLAB_MEMORY_MB", "4096"))

# A Windows editor or unzipper may have changed the script's line ends.
provisioning = File.read(File.join(__dir__, "vm", "provision.sh")).delete("\r")

Vagrant.configure("2") do |config|
  config.vm.box = ENV.fetch("QUICLAB_BOX", "debian/bookworm64")
  config.vm.box_url = ENV["QUICLAB_BOX_URL"] if ENV["QUICLAB_BOX_URL"]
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

  config.vm.provision "shell", inline: provisioning
  config.ssh.extra_args = ["-t", "cd /vagrant; exec bash --login"] if ARGV == ["ssh"]
end
